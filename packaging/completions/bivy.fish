# Completion of bivy for fish. The program itself knows the answers.

function __bivy_complete
    set -l typed (commandline -opc | string replace -r '^~/' -- "$HOME/")
    set -l current (commandline -ct)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    if set -q flag[1]
        set -a typed (string trim -r -c = -- $flag)
        set current (string replace -- $flag '' $current)
    else
        set flag ''
    end

    set -l offers ($typed[1] complete -- $typed[2..] "$current" 2>/dev/null)
    switch "$offers[1]"
        case :files
            set offers (__fish_complete_path "$current")
        case :directories
            set offers (__fish_complete_directories "$current")
    end
    string join \n -- $flag$offers
end

complete -c bivy -f -a '(__bivy_complete)'

# shellcheck shell=bash
# Completion of bivy for bash. The program itself knows the answers.

_bivy() {
  local words=() offers=() word
  # bash makes three words of --flag=value.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
    [[ $word == = ]] || words+=("${word/#\~\//$HOME/}")
  done
  [[ ${COMP_WORDS[COMP_CWORD]} != = ]] || words+=('')

  mapfile -t offers < <("${1/#\~\//$HOME/}" complete -- "${words[@]}" 2>/dev/null)
  COMPREPLY=()
  case ${offers[0]-} in
    :files) compopt -o default 2>/dev/null ;;
    :directories) compopt -o dirnames 2>/dev/null ;;
    *) COMPREPLY=("${offers[@]%%$'\t'*}") ;;
  esac
}

complete -F _bivy bivy

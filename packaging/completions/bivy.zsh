#compdef bivy
# Completion of bivy for zsh. The program itself knows the answers.

local -a typed offers
typed=("${(@Q)words[2,CURRENT-1]}")
if compset -P '--[^=]#='; then typed+=("${IPREFIX%=}"); fi
offers=(${(f)"$(${~words[1]} complete -- "${(@)typed/#\~\//$HOME/}" "$PREFIX" 2>/dev/null)"})

case $offers[1] in
  :files) _files ;;
  :directories) _files -/ ;;
  *)
    offers=("${(@)${(@)offers%$'\t'}/$'\t'/:}")
    _describe bivy offers
    ;;
esac

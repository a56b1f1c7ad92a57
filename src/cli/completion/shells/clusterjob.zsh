#compdef clusterjob kubectl-clusterjob
# Completion of clusterjob for zsh. Neither the typed line nor the answer is ever evaluated.
_clusterjob() {
  local line typed="${(j: :)words[1,CURRENT-1]} $QIPREFIX$PREFIX"
  local -a values
  while IFS= read -r line; do
    [[ $line == :* ]] && break
    values+=("${line/$'\t'/:}")
  done < <(command clusterjob __complete -- "$typed" </dev/null 2>/dev/null)

  [[ $PREFIX == --*=* ]] && compset -P 1 '*='
  # The last line asks for files (:0), folders (:16) or neither.
  case $line in
    :0) _files ;;
    :16) _files -/ ;;
    *) _describe clusterjob values ;;
  esac
}

# Saved as _clusterjob in $fpath, this file is first read at a TAB, which it must then answer.
if [[ $funcstack[1] == _clusterjob ]]; then
  _clusterjob "$@"
else
  compdef _clusterjob clusterjob kubectl-clusterjob
fi

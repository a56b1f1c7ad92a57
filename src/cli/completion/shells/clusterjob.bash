# Completion of clusterjob for bash. Neither the typed line nor the answer is ever evaluated.
_clusterjob() {
  # Bash normally starts a new word after the = of --flag=value. If it has not, the flag must stay.
  local line flag=${2%"${2#*=}"}
  COMPREPLY=()
  while IFS= read -r line; do
    [[ $line == :* ]] && break
    COMPREPLY+=("$flag${line%%$'\t'*}")
  done < <(command clusterjob __complete -- "${COMP_LINE:0:COMP_POINT}" </dev/null 2>/dev/null)

  # The last line asks for files (:0), folders (:16) or neither. Bash 3 has no compopt, and falls back on files.
  case $line in
    :0) ;;
    :16) compopt +o default -o dirnames 2>/dev/null ;;
    *) compopt +o default 2>/dev/null ;;
  esac
  return 0
}
complete -o default -F _clusterjob clusterjob kubectl-clusterjob

# Completion of clusterjob for fish. Neither the typed line nor the answer is ever evaluated.
function __clusterjob_ask
    set -l earlier (commandline -opc | string escape)
    set -l current (commandline -ct)
    set -l lines (command clusterjob __complete -- "$earlier $current" </dev/null 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    set -l last "$lines[-1]"
    set -e lines[-1]
    set -g __clusterjob_values "$flag"$lines
    # If the last line asks for files (:0) or folders (:16), fail, so that fish offers them itself.
    not contains -- $last :0 :16
end

for program in clusterjob kubectl-clusterjob
    complete -c $program -e
    complete -c $program -f -n __clusterjob_ask -a '$__clusterjob_values'
end

# shellcheck shell=sh
# Finds the place in a service's shell script at which a fix can set its variables.

# Reads the script, and prints the number of the line before which a block has the last word: the first at the top
# level after all that sets the toolchain's variables. Prints 0 unless it is sure that no server has started by then,
# and that none starts with other values.
place_for_block() {
    awk '
        function judge(command,    rest) {
            sub(/^[ \t]*((then|do|else|[^ ()]*\)) +)*/, "", command)
            if (!depth) in_function = command ~ /^function |[(][)]/
            if (command ~ /^(if|case|while|until|for) |[{][ \t]*$/) { depth++; if (command !~ /^(if|case) /) starts = 1 }
            if (command ~ /^(fi|esac|done|[}])([ \t]|$)/) depth--
            if (command ~ /(^| )(sudo|su|runuser|env +-i?|(ba|z)?sh +(-l|--login)[a-z]*) /) unsure = 1
            rest = command
            gsub(/"[^"]*"|\047[^\047]*\047|[$][(][^)]*[)]/, "", rest)
            while (sub(/^[ \t]*[A-Za-z_][A-Za-z0-9_]*=[^ \t]*/, "", rest)) {}
            sub(/^[ \t]+/, "", rest)
            if (command ~ "(^|[^A-Za-z_])" ours) sets = 1
            # A setting that is kept in a string or an array is applied later, past any block.
            if (command ~ "[A-Za-z_][+]?=(\"([^\"]* )?|\047([^\047]* )?|[(]([^)]*[ \"\047])?)" ours) unsure = 1
            if (rest ~ /^(source|\.|module|ml|eval|unset|(conda|mamba|micromamba) activate)([ \t]|$)/) sets = 1
            else if (rest !~ /^($|(export|cd|set|echo|if|elif|case|then|else|fi|esac|test|exit|\[+)([ \t]|$))/) {
                starts = 1
                # Any program that is not known to be a chore may be the server.
                if (!in_function && rest !~ chore) has_started = 1
            }
        }
        BEGIN {
            ours = "(CUDA[A-Za-z_]*|[A-Z_]*PATH|CC|CXX|NVCC[A-Z_]*|[A-Z_]*(CACHE|EXTENSIONS)_DIR|TMPDIR|MAX_JOBS)="
            chore = "^([^A-Za-z$./]|(mkdir|rm|ln|cp|mv|touch|chmod|chown|cat|ls|date|printf|sleep|ulimit|umask|trap|true|shift|"
            chore = chore "readonly|declare|local|logger|ldconfig|nvidia-smi|for|while|until|done|wait)([ \t]|$))"
        }
        { sub(/\r$/, "") }
        ending != "" { sub(/^\t+/, ""); if ($0 == ending) ending = ""; next }
        /^# <<< fleetcuda/ && !depth { last = NR }
        text == "" && /^[ \t]*(#|$)/ { next }
        { text = text $0 " "; bare = text; gsub(/\\["\047]|"[^"]*"|\047[^\047]*\047/, "", bare); sub(/ #.*/, " ", bare) }
        sub(/\\ $/, "", text) || bare ~ /["\047]|(\||&&) *$/ || gsub(/[(]/, "(", bare) > gsub(/[)]/, ")", bare) { next }
        match(text, /<<-? *["\047]?[A-Za-z_]+/) && text !~ /<<</ { ending = substr(text, RSTART, RLENGTH); gsub(/[^A-Za-z_]/, "", ending); starts = 1 }
        {
            count = split(text, commands, /;|&&|\|\|/)
            for (i = 1; i <= count; i++) judge(commands[i])
            if (bare ~ /[^&>]& *$|(^|[; \t])exec +[^ 0-9<>]/) has_started = starts = 1
            text = ""
            if (depth > 0) next
            if (sets && (starts || has_started) || depth < 0) unsure = 1
            if (sets) last = NR
            sets = starts = 0
        }
        END { if (unsure || depth || text != "" || last >= NR) print 0; else print (last ? last + 1 : 2) }'
}

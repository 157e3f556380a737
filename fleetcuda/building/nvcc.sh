#!/bin/sh
# Stands in for nvcc under torch. Many projects ask for every GPU that the toolkit knows, whatever the variables say.
# This drops the architectures that none of $CUDAARCHS can run, unless one of those would be left with nothing.

# serves OPTION GPU: machine code runs on later minors of its major.
serves() {
    code=${1##*code=} code=${code#*_} code=${code%%[!0-9]*}
    case $1 in *code=*,*) return 0 ;; esac
    [ -n "$code" ] && [ "${code%?}" = "${2%?}" ] && [ "$code" -le "$2" ]
}

gpus=$(echo "$CUDAARCHS" | tr ';' ' ')
for gpu in $gpus; do
    is_served=
    for word; do case $word in *arch=compute_*) if serves "$word" "$gpu"; then is_served=yes; fi ;; esac; done
    [ -n "$is_served" ] || exec "$CUDACXX" "$@"
done

for word; do
    shift
    case $word in
    -gencode | --generate-code) ;;
    *arch=compute_*)
        for gpu in $gpus; do
            if serves "$word" "$gpu"; then set -- "$@" "-gencode=arch=${word#*arch=}" && break; fi
        done
        ;;
    *) set -- "$@" "$word" ;;
    esac
done
exec "$CUDACXX" "$@"

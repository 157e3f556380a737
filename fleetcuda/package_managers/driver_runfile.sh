# shellcheck shell=sh disable=SC2154,SC2086
# Moves the driver with NVIDIA's runfile, which is its one package. driver.sh says what each function does.
# The controller fetches the runfiles, and each arrives on standard input when it is needed.

runfile_packages() { libcuda_files | sed -n 's/.*\.so\./runfile /p'; }
runfile_held() { :; }
runfile_fetch() { :; }

# $FC_MODULE is the kind of module to build. Without one, it installs only the libraries.
runfile_install() {
    [ $# = 1 ] || { nvidia-uninstall --silent --skip-module-unload; return; }
    cat >"$KEPT/installer.run" && run_installer "$KEPT/installer.run"
    status=$?
    rm -f "$KEPT/installer.run"
    return "$status"
}

run_installer() {
    options=--no-kernel-module
    if [ -n "$FC_MODULE" ]; then
        options=--allow-installation-with-running-driver
        ! dkms status 2>/dev/null | grep -q '^nvidia[/,]' || options="$options --dkms"
        if sh "$1" --advanced-options | grep -q -e --kernel-module-type; then
            options="$options --kernel-module-type=$FC_MODULE"
        elif [ "$FC_MODULE" = open ]; then
            options="$options --kernel-module-build-directory=kernel-open"
        fi
    fi
    (
        # The installer swaps a module that is idle. An open device leaves that to the step which can undo it.
        if [ -n "$FC_MODULE" ]; then command exec 8</dev/nvidiactl; command exec 9</dev/nvidia-uvm; fi 2>/dev/null
        TMPDIR=$KEPT sh "$1" --silent --no-x-check $options </dev/null
    )
}

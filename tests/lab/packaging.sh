# shellcheck shell=sh disable=SC2154
# Makes small packages of the stand-in driver. Each is made of the folder /run/tree, which is then emptied.

FOLDER=/usr/share/lab/drivers
mkdir -p $FOLDER /run/tree && cd /run/tree || exit

# Puts the libraries of $version into the tree.
libraries() {
    mkdir -p usr/lib/x86_64-linux-gnu
    for library in usr/lib/x86_64-linux-gnu/libcuda usr/lib/x86_64-linux-gnu/libnvidia-ml; do
        cc -shared -fPIC -DVERSION="\"$version\"" -DCRASHING="\"$CRASHING\"" -Wl,-soname,"${library##*/}.so.1" \
            -o "$library.so.$version" /usr/src/libcuda.c
        ln -s "${library##*/}.so.$version" "$library.so.1"
    done
}

# Fabric Manager starts only beside the module of its own version.
fabric_manager() {
    mkdir -p usr/bin usr/lib/systemd/system
    cat >usr/bin/nv-fabricmanager <<END
#!/bin/sh
[ "\${1-}" != --version ] || exec echo 'Fabric Manager version is : $version'
grep -qx $version /sys/module/nvidia/version || { echo "version $version don't match with driver version"; exit 1; }
exec sleep infinity 3</dev/nvidiactl
END
    chmod +x usr/bin/nv-fabricmanager
    printf '%s\n' '[Service]' ExecStart=/usr/bin/nv-fabricmanager '[Install]' WantedBy=multi-user.target \
        >usr/lib/systemd/system/nvidia-fabricmanager.service
}

# maintainer_script NAME TEXT: the text may use $version.
maintainer_script() {
    mkdir -p DEBIAN && printf '#!/bin/sh -e\nversion=%s\n%s\n' "$version" "$2" >"DEBIAN/$1" && chmod +x "DEBIAN/$1"
}

# deb NAME VERSION FIELD...
deb() {
    mkdir -p DEBIAN && echo 'activate-noawait ldconfig' >DEBIAN/triggers
    printf '%s\n' "Package: $1" "Version: $2" 'Maintainer: lab' 'Description: stand-in' >DEBIAN/control
    shift 2
    case $* in *Architecture:*) ;; *) set -- "$@" 'Architecture: amd64' ;; esac
    printf '%s\n' "$@" >>DEBIAN/control
    dpkg-deb -Znone --build . $FOLDER && rm -rf ./*
}

index_debs() (
    cd $FOLDER || exit
    for file in *.deb; do
        dpkg-deb --field "$file"
        printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' "$file" "$(stat -c %s "$file")" "$(sha256sum "$file")"
    done >Packages
    printf 'Origin: lab\nSuite: lab\n' >Release
)

# rpm_package NAME VERSION LINE...: the lines are tags of its spec. $post is run after its install.
rpm_package() {
    {
        printf '%s\n' "Name: $1" "Version: $2" 'Release: 1.el9' 'Summary: stand-in' 'License: none' 'AutoReqProv: no'
        shift 2
        printf '%s\n' "$@" %description stand-in %install 'cp -a /run/tree/. %{buildroot}' %posttrans "${post:-ldconfig}" %files
        find . ! -type d | cut -c 2-
    } >/run/package.spec
    rpmbuild --quiet -bb --define "_rpmdir $FOLDER" --define '__os_install_post %nil' --define '_build_id_links none' /run/package.spec
    rm -rf ./* && post=
}

runfile() {
    file=NVIDIA-Linux-x86_64-$version.run
    { sed "s/@VERSION@/$version/; s/@UNBUILDABLE@/$UNBUILDABLE/" /usr/src/runfile && tar --create usr | base64; } >"$FOLDER/$file"
    rm -rf ./* && (cd $FOLDER && sha256sum "$file" >"$file.sha256sum")
}

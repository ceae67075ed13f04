# shellcheck shell=bash
# What a release is held to, and how it is packed.

# deb [openmpi|mpich]
deb() {
    local mpi=${1:-openmpi} more=()
    [[ $mpi != mpich ]] || more=(libmpich-dev mpich)
    need "${build_packages[@]}" gfortran dpkg-dev file "${more[@]}"
    configure "deb-$mpi" "$mpi" -DCMAKE_INSTALL_PREFIX=/usr -DOFFPATH_BUILD_EXAMPLES=OFF
    list_left_out "deb-$mpi"
    build "deb-$mpi"
    rm -f "build/deb-$mpi"/*.deb
    cpack --config "build/deb-$mpi/CPackConfig.cmake" -B "build/deb-$mpi" >/dev/null
    ls "build/deb-$mpi"/*.deb
}

# The record holds the types of Open MPI on x86-64. The interception library's interface is MPI's.
abi_libraries=(offpath offpath-omp offpath-fortran)

dump_abi() {
    local library
    configure_for_tests lint openmpi -DCMAKE_BUILD_TYPE=Debug
    build lint "${abi_libraries[@]}"
    mkdir -p build/lint/abi
    for library in "${abi_libraries[@]}"; do
        # Only liboffpath has types in public headers; of the others, the names count.
        cp -L "build/lint/lib/lib$library.so" build/lint/abi
        [[ $library == offpath ]] || strip --strip-debug "build/lint/abi/lib$library.so"
        abidw --headers-dir include --drop-private-types --exported-interfaces-only --drop-undefined-syms \
            --no-{corpus-path,comp-dir-path,show-locs,elf-needed,parameter-names} --short-locs \
            --type-id-style hash --out-file "build/lint/abi/lib$library.abi" "build/lint/abi/lib$library.so"
    done
}

# compare_abi [ABIDIFF-OPTION]...
compare_abi() {
    local record
    for record in tests/abi/*.abi; do
        abidiff --no-default-suppression --suppressions tests/abi/opaque.suppr "$@" \
            "$record" "build/lint/abi/${record##*/}" || return 1
    done
}

check_abi() {
    if ! is_debian_12 || [[ $(uname -m) != x86_64 ]]; then
        echo "skipped: the ABI, which is recorded for Debian 12 on x86-64"
        return
    fi
    dump_abi
    if ! compare_abi --harmless; then
        echo "The ABI is not the recorded one. If it has only grown, ./dev abi records it anew." >&2
        exit 1
    fi
}

record_abi() {
    need "${build_packages[@]}" "${test_packages[@]}" abigail-tools
    dump_abi
    if ! compare_abi --no-added-syms --suppressions tests/abi/growth.suppr; then
        echo "This would break programs that were built against a release." >&2
        exit 1
    fi
    cp build/lint/abi/*.abi tests/abi
}

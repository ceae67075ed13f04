from pathlib import Path

from spack.package import depends_on, extends, requires, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Offpath(CMakePackage):
    """Shows where an MPI program's time goes, and takes communication, checkpoints and I/O off
    its critical path."""

    # The checkout that holds this recipe. A site that copies the recipe names its own mirror.
    git = Path(__file__).resolve().parents[6].as_uri()

    version("main", branch="main")

    variant("fortran", default=True, description="The Fortran module")
    variant("python", default=True, description="The Python package")
    variant("fabric", default=True, description="The fabric transport")
    variant("opencl", default=True, description="The opencl device")
    variant("pmem", default=False, description="Flushing persistent memory by cache lines")
    variant("view", default=True, description="The page of offpath view")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("cmake@3.20:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.6:", type="build")
    depends_on("xxhash@0.8:", type="build")

    depends_on("mpi@3.1:", type=("build", "link", "run"))
    depends_on("elfutils")
    depends_on("hwloc@2:")
    depends_on("isa-l")
    depends_on("jansson@2.11:")
    depends_on("libffi")
    depends_on("libpng@1.6.21:")
    depends_on("libfabric", when="+fabric")
    depends_on("opencl-c-headers", type="build", when="+opencl")
    depends_on("pmdk@1.10:", when="+pmem")
    depends_on("libmicrohttpd@0.9.71:", when="+view")

    extends("python@3.9:", when="+python")
    depends_on("py-mpi4py@3.1:", type="run", when="+python")
    depends_on("py-numpy", type="run", when="+python")

    def cmake_args(self) -> list[str]:
        spec = self.spec
        arguments = [
            self.define("MPI_C_COMPILER", spec["mpi"].mpicc),
            self.define("OFFPATH_BUILD_EXAMPLES", False),
            self.define_from_variant("OFFPATH_WITH_FORTRAN", "fortran"),
            self.define_from_variant("OFFPATH_WITH_FABRIC", "fabric"),
            self.define_from_variant("OFFPATH_WITH_OPENCL", "opencl"),
            self.define_from_variant("OFFPATH_WITH_PMEM2", "pmem"),
            self.define_from_variant("OFFPATH_WITH_MICROHTTPD", "view"),
        ]
        if spec.satisfies("+fortran"):
            arguments.append(self.define("MPI_Fortran_COMPILER", spec["mpi"].mpifc))
        if spec.satisfies("+python"):
            packages = spec["python"].package.purelib
            arguments.append(self.define("OFFPATH_PYTHON_DIRECTORY", packages))
        return arguments

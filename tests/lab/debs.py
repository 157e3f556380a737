"""An apt repository of real CUDA toolkits: conda-forge's builds, under NVIDIA's package names and layout."""

import hashlib
import json
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.utils import formatdate
from pathlib import Path

from tests.lab.shell import check

TARGET = "targets/x86_64-linux"
KEPT = ("bin/", "nvvm/", f"{TARGET}/include/", f"{TARGET}/lib/")
UNWANTED = ("nvcc.profile", "libnvptxcompiler_static.a")

# Package (less its -X-Y): the conda packages that hold its files, and the packages that it depends on.
COMPONENTS = {
    "cuda-cccl": ("cuda-cccl_linux-64", ""),
    "cuda-crt": ("cuda-crt-dev_linux-64 cuda-crt-tools", ""),
    "cuda-cudart": ("cuda-cudart_linux-64", ""),
    "cuda-cudart-dev": (
        "cuda-cudart-dev_linux-64 cuda-cudart-static_linux-64",
        "cuda-cudart cuda-cccl cuda-driver-dev",
    ),
    "cuda-driver-dev": ("cuda-driver-dev_linux-64", ""),
    "cuda-nvcc": ("cuda-nvcc-tools cuda-nvcc-dev_linux-64", "cuda-cudart-dev cuda-crt cuda-nvvm"),
    "cuda-nvrtc-dev": ("cuda-nvrtc-dev", ""),
    "cuda-nvvm": ("cuda-nvvm-tools", ""),
    "libcublas-dev": ("libcublas-dev", ""),
    "libcurand": ("libcurand", ""),
    "libcurand-dev": ("libcurand-dev", "libcurand"),
    "libcusolver-dev": ("libcusolver-dev", ""),
    "libcusparse-dev": ("libcusparse-dev", ""),
}
META_PACKAGES = {
    "cuda-compiler": "cuda-nvcc",
    "cuda-libraries-dev": (
        "cuda-cudart-dev cuda-nvrtc-dev libcublas-dev libcurand-dev libcusolver-dev libcusparse-dev"
    ),
    "cuda-toolkit": "cuda-compiler cuda-libraries-dev",
}


@dataclass
class Deb:
    name: str
    version: str
    depends: list[str] = field(default_factory=list)
    #: Path in the package: its text, or the file or link to move there.
    files: dict[str, str | Path] = field(default_factory=dict)

    def build(self, scratch, repository):
        """Write the package into `repository`, and return its paragraph of the index."""
        tree = scratch / self.name
        control = (
            f"Package: {self.name}\nVersion: {self.version}-1\nArchitecture: amd64\n"
            + (f"Depends: {', '.join(self.depends)}\n" if self.depends else "")
            + "Maintainer: fleetcuda\nDescription: part of the fleetcuda test rack\n"
        )
        for path, content in {**self.files, "DEBIAN/control": control}.items():
            file = tree / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                content.rename(file)
            else:
                file.write_text(content)
                file.chmod(0o755 if content.startswith("#!") else 0o644)
        check("chmod", "-R", "go=u-w", tree)
        deb = repository / f"{self.name}_{self.version}-1_amd64.deb"
        check("dpkg-deb", "-Znone", "--root-owner-group", "--build", tree, deb)
        return f"{control}Filename: ./{deb.name}\nSize: {deb.stat().st_size}\nSHA256: {_sha256(deb)}\n"


class Toolkit:
    """One release, unpacked by micromamba into `prefix`."""

    def __init__(self, release, prefix):
        self.release, self.prefix = release, prefix
        self.major, self.minor = release.split(".")
        self.home = f"usr/local/cuda-{release}"
        records = (json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json"))
        self.records = {record["name"]: record for record in records}

    def debs(self):
        common, version = self._config_common(), f"{self.release}.0"
        debs = {}
        for stem, (sources, depends) in COMPONENTS.items():
            records = [self.records[source] for source in sources.split()]
            files = {f"{self.home}/{path}": self.prefix / path for path in self._kept(records)}
            debs[stem] = Deb(self._name(stem), records[0]["version"], [common.name, *self._names(depends)], files)
        debs["cuda-nvcc"].files[f"{self.home}/bin/nvcc.profile"] = self._nvcc_profile()
        debs["cuda-cudart"].files |= {
            f"etc/ld.so.conf.d/{self._name('cuda')}.conf": f"/{self.home}/{TARGET}/lib\n",
            "DEBIAN/triggers": "activate-noawait ldconfig\n",
        }
        metas = [Deb(self._name(stem), version, self._names(parts)) for stem, parts in META_PACKAGES.items()]
        with_driver = Deb(self._name("cuda"), version, [self._name("cuda-toolkit"), "cuda-drivers"])
        return [common, *debs.values(), *metas, with_driver]

    def _name(self, stem):
        if stem == "cuda-nvvm" and int(self.major) >= 13:
            stem = "libnvvm"
        return f"{stem}-{self.major}-{self.minor}"

    def _names(self, stems):
        return [self._name(stem) for stem in stems.split()]

    def _kept(self, records):
        for path in (path for record in records for path in record["files"]):
            # Links to the big libraries, which are left out, do not exist().
            if path.startswith(KEPT) and not path.endswith(UNWANTED) and (self.prefix / path).exists():
                yield path

    def _config_common(self):
        links = {"include": f"{TARGET}/include", "lib64": f"{TARGET}/lib"}
        for name, target in links.items():
            (self.prefix / f"{name}.link").symlink_to(target)
        each_group = f"#!/bin/sh -e\nfor group in cuda cuda-{self.major}; do update-alternatives"
        link, priority = "/usr/local/$group", self.major + self.minor
        files = {f"{self.home}/{name}": self.prefix / f"{name}.link" for name in links} | {
            "DEBIAN/postinst": f"{each_group} --install {link} $group /{self.home} {priority}; done\n",
            "DEBIAN/prerm": f"{each_group} --remove $group /{self.home}; done\n",
        }
        return Deb(f"{self._name('cuda-toolkit')}-config-common", f"{self.release}.0", files=files)

    def _nvcc_profile(self):
        """conda's own profile looks for cicc under targets/, where NVIDIA's layout has none."""
        profile = (self.prefix / "bin/nvcc.profile").read_text().replace("/../$(_TARGET_DIR_)", "/..")
        for folder in ("include", "lib"):
            profile = profile.replace(f"$(TOP)/{folder}", f"$(TOP)/$(_TARGET_DIR_)/{folder}")
        return profile


def make_repository(folder, releases, driver_version):
    check("mkdir", "-p", folder)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        paragraphs = [Deb("cuda-drivers", driver_version).build(scratch, folder)]
        for release in releases:
            with _unpacked(release, scratch) as prefix:
                paragraphs += [deb.build(scratch, folder) for deb in Toolkit(release, prefix).debs()]
    index = folder / "Packages"
    index.write_text("\n".join(paragraphs))
    (folder / "Release").write_text(
        f"Date: {formatdate(usegmt=True)}\nSHA256:\n {_sha256(index)} {index.stat().st_size} Packages\n"
    )
    check("chmod", "-R", "a+rX", folder)


@contextmanager
def _unpacked(release, scratch):
    prefix = scratch / release
    options = ("--yes", "--root-prefix", scratch / "mamba", "--prefix", prefix)
    packages = [f"cuda-version={release}", *" ".join(sources for sources, _ in COMPONENTS.values()).split()]
    check("micromamba", "create", *options, "--no-deps", "--channel", "conda-forge", *packages)
    try:
        yield prefix
    finally:
        check("micromamba", "env", "remove", *options)  # also takes it off the user's list of environments


def _sha256(file):
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

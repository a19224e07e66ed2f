"""Made-up versions of an upstream package, as wheels and as folders."""

import os
import textwrap
import zipfile


def write_files(folder, files):
    for name, text in files.items():
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text), encoding="utf-8")
    return folder


def make_metadata(name, version):
    return f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"


def build_wheel(folder, version, files, *, name="big_engine", tag="py3-none-any", more_metadata=""):
    dist_info = f"{name}-{version}.dist-info"
    members = {
        **files,
        f"{dist_info}/METADATA": make_metadata(name, version) + more_metadata,
        f"{dist_info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{dist_info}/RECORD": "",
    }
    folder.mkdir(exist_ok=True)
    wheel = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in members.items():
            archive.writestr(path, textwrap.dedent(text))
    return wheel


def confine_pip(env, wheels):
    """Return these variables, changed so that pip sees only one folder and none of the machine's settings."""
    kept = {name: value for name, value in env.items() if not name.startswith(("PIP_", "UV_"))}
    return kept | {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": wheels.as_uri(),
        "no_proxy": "127.0.0.1",
    }

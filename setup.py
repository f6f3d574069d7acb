"""Hands the values in settings.ini to setuptools. Everything else is in pyproject.toml."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")
settings = parser["DEFAULT"]

setup(
    version=settings["version"],
    description=settings["description"],
    install_requires=settings["requirements"].split(),
    extras_require={extra: settings[f"{extra}_requirements"].split() for extra in ("local", "files", "inspect", "dev")},
    # `prism` and `tools` have no __init__.py, so we overwrite and remove no file of other packages with those names.
    packages=[*find_packages(include=["prism_nb*"]), "prism", "tools"],
    package_dir={"prism_nb": "prism_nb", "prism": "compat/prism", "tools": "compat/tools"},
)

"""Build the package from the description in settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

extras = {
    key.removeprefix("extra_"): value.split()
    for key, value in settings.items()
    if key.startswith("extra_")
}
extras["all"] = [item for name, items in extras.items() if name != "lab" for item in items]
extras["dev"] = extras["all"] + settings["dev_requirements"].split()

setup(
    name=settings["lib_name"],
    version=settings["version"],
    description=settings["description"],
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    keywords=settings["keywords"].split(),
    license_expression="Apache-2.0",
    python_requires=">=" + settings["min_python"],
    packages=find_packages(include=["flg_nb", "flg_nb.*"]),
    package_data={"flg_nb": ["py.typed"], "flg_nb.experiments": ["weights/*"]},
    install_requires=settings["requirements"].split(),
    extras_require=extras,
    entry_points={"console_scripts": settings["console_scripts"].split()},
)

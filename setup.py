"""Only the optional C accelerator is declared here; the metadata is in setup.cfg."""

from setuptools import Extension, setup

FOLDER = "memdig/_live/kernels/speedups"

setup(
    ext_modules=[
        Extension(
            "memdig._live.kernels._speedups",
            sources=[f"{FOLDER}/{name}.c" for name in ("module", "walker", "graphs", "siblings")],
            depends=[f"{FOLDER}/speedups.h"],
            optional=True,
        )
    ]
)

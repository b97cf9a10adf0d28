"""Only the optional C accelerator is declared here; the metadata is in setup.cfg."""

from setuptools import Extension, setup

FOLDER = "memdig/_live/kernels/speedups"
PARTS = ("module", "walker", "graphs", "siblings", "patterns", "steps")

setup(
    ext_modules=[
        Extension(
            "memdig._live.kernels._speedups",
            sources=[f"{FOLDER}/{name}.c" for name in PARTS],
            depends=[
                f"{FOLDER}/speedups.h",
                f"{FOLDER}/graphs.h",
                "memdig/_runtime/cpython/versions.h",
            ],
            optional=True,
        )
    ]
)

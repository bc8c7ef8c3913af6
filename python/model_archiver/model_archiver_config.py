"""What to pack."""

from __future__ import annotations

import argparse
import dataclasses
import os


@dataclasses.dataclass
class ModelArchiverConfig:
    """Each field is the flag of torch-model-archiver with the same name."""

    model_name: str
    handler: str
    version: str
    serialized_file: str | None = None
    model_file: str | None = None
    extra_files: str | None = None
    runtime: str = "python"
    export_path: str = dataclasses.field(default_factory=os.getcwd)
    archive_format: str = "default"
    force: bool = False
    requirements_file: str | None = None
    config_file: str | None = None
    keep_paths: bool = False

    @classmethod
    def from_args(cls, args: argparse.Namespace) -> ModelArchiverConfig:
        """Takes the attributes of `args` that are fields, and ignores the others."""
        names = {field.name for field in dataclasses.fields(cls)}
        return cls(**{name: value for name, value in vars(args).items() if name in names})

"""Writing results: whole or not at all, and never over anything but an earlier result."""

from edgedet.storage.files import PathLike, digest, files_in, sha256, slug, write_whole
from edgedet.storage.folders import settle
from edgedet.storage.results import Draft, new_file, new_folder, opens_with, require_outside
from edgedet.storage.scratch import UNFINISHED, unfinished_folders

__all__ = [
    "UNFINISHED",
    "Draft",
    "PathLike",
    "digest",
    "files_in",
    "new_file",
    "new_folder",
    "opens_with",
    "require_outside",
    "settle",
    "sha256",
    "slug",
    "unfinished_folders",
    "write_whole",
]

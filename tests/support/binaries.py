"""Kubernetes' own programs, fetched from conda-forge into the user's cache on first use."""

import asyncio
import fcntl

import rattler
from platformdirs import user_cache_path

DEFAULT_VERSION = "1.34.3"
VERSIONS = (DEFAULT_VERSION, "1.31.4", "1.23.6")


class BinariesUnavailableError(Exception):
    pass


def fetch(version=DEFAULT_VERSION):
    """The folder that holds etcd, kubectl and the control plane's programs."""
    cache = user_cache_path("pending-bot-tests", ensure_exists=True)
    prefix = cache / f"kubernetes-{version}"
    complete = prefix / "complete"
    with (cache / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel test workers all ask at once.
        if not complete.exists():
            try:
                asyncio.run(_install(version, prefix))
            except Exception as error:  # Rattler's exceptions have no common base.
                raise BinariesUnavailableError(
                    f"Kubernetes {version} could not be fetched from conda-forge: {error}"
                ) from error
            complete.touch()
    return prefix / "bin"


async def _install(version, prefix):
    records = await rattler.solve(
        ["conda-forge"],
        [f"kubernetes-server =={version}", f"kubernetes-client =={version}", "etcd"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, show_progress=False)

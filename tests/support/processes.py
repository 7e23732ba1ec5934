"""Watching processes that are not the test's own children."""

import time


def ends(process):
    """Whether a `psutil.Process` ends within two minutes. In a container, an orphan may stay a zombie for ever."""
    import psutil

    for _ in range(2400):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    process.kill()
    return False

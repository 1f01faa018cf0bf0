"""Ending an applier at a chosen request."""

import signal

from tests.support.proxy import Reset


def kill_at(stage, is_due, number=signal.SIGKILL):
    """The API server acts on the request, but the applier never hears. Returns its exit code."""

    def strike(request):
        if is_due(request):
            process.send_signal(number)
            return Reset(after=True)
        return None

    stage.proxy.fault = strike
    process = stage.start("--lease-duration", "2")
    process.communicate(timeout=120)
    stage.proxy.fault = lambda _: None
    return process.returncode

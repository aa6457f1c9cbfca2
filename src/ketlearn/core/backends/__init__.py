"""Where parallel work runs. A dead worker, scheduler or parent never leaves anything waiting."""

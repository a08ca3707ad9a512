"""What a spawned process runs first, in place of the script that started its parent."""

import signal

if __name__ == "__mp_main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the command, which ends us.

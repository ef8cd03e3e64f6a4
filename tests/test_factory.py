import signal
import threading
import time

from app.wiring.factory import stop_signals, wait_for_stop


def test_a_signal_that_does_not_interrupt_the_main_thread_still_stops_it():
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    signals, stopped, was_missed = stop_signals(), threading.Event(), threading.Event()

    def take_the_signal():
        time.sleep(0.05)
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        if not stopped.wait(10):
            was_missed.set()
            signals.put(0)

    try:
        threading.Thread(target=take_the_signal).start()
        wait_for_stop(signals)
        stopped.set()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

    assert not was_missed.is_set()

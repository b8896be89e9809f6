import time
from concurrent.futures import ThreadPoolExecutor

from kernelopt.tools.worker.slots import Slots


def test_the_longest_job_goes_first_and_equal_ones_in_their_order():
    slots, order = Slots(0), []

    def job(name, length):
        with slots.one(length):
            order.append(name)

    with ThreadPoolExecutor(4) as threads:
        for count, each in enumerate({"a": 120, "b": 600, "c": 120, "d": 1200}.items(), 1):
            threads.submit(job, *each)
            while len(slots.waiting) < count:
                time.sleep(0.001)
        slots.add(1)
    assert order == ["d", "b", "a", "c"]

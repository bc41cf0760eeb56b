import asyncio
import concurrent.futures
import threading

import pytest

from jaxtrip.serving.together import Together


def run(coroutine):
    """In a thread, since Playwright may have left a loop running in this one."""
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def ask_all(together, reads, go_on):
    async def ask():
        asked = [asyncio.ensure_future(together.ask(read)) for read in reads]
        await asyncio.sleep(0)
        go_on.set()
        return await asyncio.gather(*asked, return_exceptions=True)

    return run(ask())


def test_those_that_wait_are_answered_together_and_a_bad_one_fails_alone():
    go_on, batches = threading.Event(), []

    def double(questions):
        batches.append(list(questions))
        return [2 * question for question in questions]

    reads = [lambda: go_on.wait() and 5, *(lambda n=n: 12 // n for n in (1, 0, 2, 3, 4))]
    first, second, bad, *others = ask_all(Together(double, most=3), reads, go_on)
    assert [first, second, *others] == [10, 24, 12, 8, 6]
    assert isinstance(bad, ZeroDivisionError)
    assert batches == [[5, 12, 6], [4, 3]]


def test_a_failure_in_answering_reaches_the_caller_and_the_next_one_is_served():
    together = Together(lambda questions: [1 / question for question in questions], most=3)
    with pytest.raises(ZeroDivisionError):
        run(together.ask(lambda: 0))
    assert run(together.ask(lambda: 4)) == 0.25

"""Answers together the requests that came in while the last ones were being answered."""

import asyncio
import concurrent.futures
import queue
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

QuestionT = TypeVar("QuestionT")
AnswerT = TypeVar("AnswerT")


class Together(Generic[QuestionT, AnswerT]):
    """One thread works through those that wait. It never waits for more, so none is delayed."""

    def __init__(
        self, answer: Callable[[Sequence[QuestionT]], Sequence[AnswerT]], most: int
    ) -> None:
        """`answer` is given at most `most` questions."""
        self._answer, self._most = answer, most
        self._thread = concurrent.futures.ThreadPoolExecutor(max_workers=1)
        self._waiting = queue.SimpleQueue[
            tuple[Callable[[], QuestionT], concurrent.futures.Future[AnswerT]]
        ]()

    async def ask(self, read: Callable[[], QuestionT]) -> AnswerT:
        """The answer to the question that `read` gives. If that fails, no other request does."""
        future = concurrent.futures.Future[AnswerT]()
        self._waiting.put((read, future))
        self._thread.submit(self._answer_waiting)
        return await asyncio.wrap_future(future)

    def _answer_waiting(self) -> None:
        questions, futures = list[QuestionT](), []
        while len(questions) < self._most and not self._waiting.empty():
            read, future = self._waiting.get()
            if future.set_running_or_notify_cancel():
                try:
                    questions.append(read())
                    futures.append(future)
                except Exception as error:
                    future.set_exception(error)
        try:
            answers = self._answer(questions) if questions else []
        except Exception as error:
            for future in futures:
                future.set_exception(error)
            return
        for future, answer in zip(futures, answers, strict=True):
            future.set_result(answer)

"""Times a decoder of SmolLM2-135M's sizes, with seeded weights, beside ONNX Runtime.

Tilewise keeps its KV cache with `with_state`, and ONNX Runtime is fed its last outputs. Every token
has a new length. The sides take turns, and so does a plain read of as many bytes as the file has,
which gives the memory's rate. The figures are medians.
"""

import argparse
import statistics
import time
import typing
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import llama
from compare import positive
from compare_sizes import OURS, THEIRS, open_side
from turns import wait_until_idle
from workload import Feed, relative_error

CONFIG = llama.Config()
PAST = [name for i in range(CONFIG.layers) for name in llama.cache_names("past_key_values", i)]
PRESENT = [name.replace("past_key_values", "present") for name in PAST]
ROUNDS, TOKENS_A_TURN, PROMPT = 8, 4, 128

_random = np.random.default_rng(0)


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def random_cache(length: int) -> Feed:
    shape = (1, CONFIG.key_heads, length, CONFIG.head_size)
    return {name: _random.standard_normal(shape, np.float32) for name in PAST}


def tokens_after(past: int, count: int) -> Feed:
    ids = 1000 + past + np.arange(count)[None]
    return {"input_ids": ids, "attention_mask": np.ones((1, past + count), np.int64)}


class Conversation:
    """One side's way from token to token."""

    def __init__(self, side: str, session: Any, cache: Feed) -> None:
        self.keeps_state = side == OURS
        carried = dict(zip(PRESENT, PAST, strict=True))
        self.session = session.with_state(carried) if self.keeps_state else session
        self.cache, self.length = cache, cache[PAST[0]].shape[2]

    def advance(self, count: int = 1) -> None:
        names = ["logits"] if self.keeps_state else ["logits", *PRESENT]
        self.logits, *present = self.session.run(
            names, self.cache | tokens_after(self.length, count)
        )
        self.cache = dict(zip(PAST, present, strict=False))
        self.length += count


def reader(size: int, threads: int) -> Callable[[], object]:
    parts, pool = np.array_split(np.ones(size // 4, np.int32), threads), ThreadPoolExecutor(threads)
    return lambda: list(pool.map(np.max, parts))


def in_turns(works: dict[Any, Callable[[], object]], repeats: int) -> dict[Any, Any]:
    times: dict[Any, list[float]] = {name: [] for name in works}
    for _ in range(ROUNDS):
        for name, work in works.items():
            wait_until_idle()
            work()  # wins back the caches, and wakes the threads
            times[name].append(statistics.median(seconds_of(work) for _ in range(repeats)))
    return {name: np.array(each) for name, each in times.items()}


def compare(format: llama.Format, threads: int) -> str:
    contents = llama.build(CONFIG, llama.seeded_weights(), format).SerializeToString()
    sessions = {side: open_side(side, contents, threads) for side in (OURS, THEIRS)}
    caches = {past: random_cache(past) for past in (10, 980)}
    talks = {
        (side, past): Conversation(side, session, cache)
        for past, cache in caches.items()
        for side, session in sessions.items()
    }
    works: dict[Any, Callable[[], object]] = {key: talk.advance for key, talk in talks.items()}
    token = in_turns(works | {"read": reader(len(contents), threads)}, TOKENS_A_TURN)

    def prompt(side: str) -> Callable[[], object]:
        return lambda: Conversation(side, sessions[side], random_cache(0)).advance(PROMPT)

    prompts = in_turns({side: prompt(side) for side in sessions}, 1)

    def cell(ours: Any, theirs: Any) -> str:
        return f"{1e3 * np.median(ours):7.2f} {np.median(theirs / ours):5.2f}x"

    short, long = token[OURS, 10], token[OURS, 980]
    cells = [cell(token[OURS, past], token[THEIRS, past]) for past in caches]
    error = relative_error([talks[OURS, 10].logits], [talks[THEIRS, 10].logits])
    shares = f"{np.median(long / short):14.2f}  {np.median(token['read'] / short):14.0%}"
    cells += [shares, cell(prompts[OURS], prompts[THEIRS]), f"{error:5.0e}"]
    return f"{len(contents) / 1e6:4.0f}  {'  '.join(cells)}"


def main() -> None:
    formats = typing.get_args(llama.Format)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", help=f"some of: {', '.join(formats)}")
    parser.add_argument("--threads", type=positive, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.formats) - set(formats):
        parser.error(f"there is no format {', '.join(unknown)}")
    print("ms, and the speed-up over ONNX Runtime")
    titles = ["past of 30", "past of 1,000", "long/short", "of the memory", "prompt of 128"]
    print(f"{'MB':>14}  {'  '.join(f'{title:>14}' for title in titles)}  error")
    for format in arguments.formats or formats:
        print(f"{format:8}  {compare(format, arguments.threads)}", flush=True)


if __name__ == "__main__":
    main()

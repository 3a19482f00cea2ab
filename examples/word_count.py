"""Counts the words of a text file in a lock-free chained hash table.

One kernel gives every word a node from a pool. Another walks the chain of the word's bucket, and either finds
the word there or hangs its node on the end. A failed compare-exchange only means that the chain has grown, so
nobody waits. The nodes were filled in by the earlier launch, so relaxed atomics are enough.

    python examples/word_count.py LICENSE
"""

import argparse
import sys
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise import Array, Ptr, i32, u32
from lanewise.algorithms import select

SPACES = tuple(code for code in range(0x3001) if chr(code).isspace())
"""What parts words, as in `str.split`."""


@lw.struct
class Word:
    start: i32
    length: i32
    hash: u32
    count: i32
    next: Ptr["Word"] | None


@lw.kernel
def find_words(text: Array[u32], pool: Array[Word], used: Array[i32]) -> None:
    start = end = lw.global_id()
    if text[start] in SPACES or (start > 0 and text[start - 1] not in SPACES):
        return
    hash: u32 = 0x811C9DC5  # FNV-1a
    while end < len(text) and text[end] not in SPACES:
        hash = (hash ^ text[end]) * 0x01000193
        end += 1
    pool[lw.atomic.add(used[0], 1)] = Word(start, end - start, hash, 0, None)


@lw.func
def same(text: Array[u32], a: Ptr[Word], b: Ptr[Word]) -> bool:
    if a.hash != b.hash or a.length != b.length:
        return False
    return all(text[a.start + k] == text[b.start + k] for k in range(a.length))


@lw.kernel
def insert(text: Array[u32], pool: Array[Word], buckets: Array[Ptr[Word]]) -> None:
    mine = lw.ref(pool[lw.global_id()])
    link = lw.ref(buckets[mine.hash % len(buckets)])
    while True:
        node = lw.atomic.load(link[0]) or lw.atomic.compare_exchange(link[0], None, mine) or mine
        if node == mine or same(text, node, mine):
            lw.atomic.add(node.count, 1)
            return
        link = lw.ref(node.next)


def count_words(text: str, buckets: int | None = None) -> Counter[str]:
    """The same as `Counter(text.split())`."""
    codes = lw.asarray(np.frombuffer(text.encode("utf-32-le"), np.uint32))
    pool, used = lw.empty(lw.cdiv(len(text), 2), Word), lw.zeros(1, i32)
    find_words.over(len(text))(codes, pool, used)
    words = pool[: used.item()]
    insert.over(len(words))(codes, words, lw.zeros(buckets or len(words), Ptr[Word]))
    linked = select(words, lambda word: word.count > 0).numpy()[["start", "length", "count"]]
    return Counter({text[start : start + length]: count for start, length, count in linked.tolist()})


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints the commonest words of a text file.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--encoding", default="utf-8-sig", help="default: UTF-8")
    options = parser.parse_args()
    try:
        text = options.file.read_text(options.encoding)
    except (UnicodeError, LookupError) as error:
        parser.error(f"{options.file}: {error}: name its encoding with --encoding")
    except OSError as error:
        parser.error(str(error))
    counts = count_words(unicodedata.normalize("NFC", text))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    print(f"{counts.total():,} words, {len(counts):,} different")
    for word, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:20]:
        print(f"{count:>9,}  {word!r}")


if __name__ == "__main__":
    main()

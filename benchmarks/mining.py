"""Shows that mining takes time linear in a log's length: `python -m benchmarks.mining`."""

import time
import timeit

from memhold.usage.mining import patterns
from memhold.usage.mining.logs import MAX_CHARS
from memhold.usage.mining.redaction import redact

# Each starts some rule over and over, and never lets it finish.
HOSTILE = {
    "one word": "a",
    "spaces": " ",
    "backticks": "`a",
    "sentence ends": ". ",
    "facts": "we use ",
    "URLs": "://a:",
    "secret names": "token",
    "open quotes": 'token="',
    "flags": "--",
    "logins": "login ",
    "users": "-u a",
    "key prefixes": "eyJ",
    "private keys": "-----BEGIN PRIVATE KEY",
    "signatures": f"def a{'(' * 95}{')' * 95}\n",
    "imports": f"import {'a from ' * 27}\n",
}


def log_of(unit: str, chars: int) -> str:
    return (unit * (chars // len(unit) + 1))[:chars]


def mine(log: str) -> list[patterns.Pattern]:
    return patterns.find(redact(log))


def _seconds(log: str) -> float:
    return min(timeit.repeat(lambda: mine(log), timer=time.process_time, number=1, repeat=5))


def main() -> None:
    print(f"{'log':15} ms at the limit   times as long as a tenth of it (linear is 10)")
    for shape, unit in HOSTILE.items():
        tenth, whole = (_seconds(log_of(unit, chars)) for chars in (MAX_CHARS // 10, MAX_CHARS))
        print(f"{shape:15} {1000 * whole:15.1f} {whole / tenth:6.1f}")


if __name__ == "__main__":
    main()

"""Reads truncated and mutated files under a memory limit and a timeout.

Usage: python tests/support/fuzzing.py MUTATION_COUNT FILE...

Prints a line for each mutated file that gives neither a motion nor a refusal that names the file and quotes no
Python exception.
"""

import json
import logging
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import smadbench
from smadbench.api.inspection import describe_recording

MEMORY_LIMIT_BYTES = 2 << 30
TIMEOUT_SECONDS = 10
MAX_SPAN_BYTES = 200
NUMBER = re.compile(rb"-?[\d.]+")
EXCEPTION_NAME = re.compile(r"\b[A-Z]\w*(Error|Exception|Warning)\b|StopIteration")
NUMBER_REPLACEMENTS = [
    *(b"", b"-1", b"0", b"99999999999", b"1e308", b"1e-320", b"nan", b"inf"),
    *(b'"', b"\n", b"[", b"{", b"}", b"\0", b"\xff\xff", b";", b"null"),
]


class ReadTimeout(BaseException):
    """Not an Exception, so that no handler in the product catches it."""


def mutate_content(content, rng):
    """Apply 1 to 5 mutations, most of them near the header."""
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        offset = rng.randrange(min(len(data), rng.choice([32, 600, 5000, len(data)])) or 1)
        match rng.choice(["truncate", "overwrite", "delete", "repeat", "set byte", "replace number"]):
            case "truncate":
                del data[offset:]
            case "overwrite":
                data[offset : offset + 2] = rng.randbytes(2)
            case "delete":
                del data[offset : offset + rng.randrange(MAX_SPAN_BYTES)]
            case "repeat":
                data[offset:offset] = data[offset : offset + rng.randrange(MAX_SPAN_BYTES)] * rng.choice([1, 50])
            case "set byte":
                data[offset : offset + 1] = rng.choice([b"\0", b"\xff", b"\x7f", b"\x80"])
            case "replace number":
                number = NUMBER.search(data, offset)
                if number:
                    data[number.start() : number.end()] = rng.choice(NUMBER_REPLACEMENTS)
    return bytes(data)


def find_failure(path):
    """Describe how reading `path` fails; return None for a motion or a valid refusal."""
    settings = {"layout": "h36m-17"} if path.suffix in (".npy", ".npz") else {}
    signal.alarm(TIMEOUT_SECONDS)
    try:
        json.dumps(describe_recording(smadbench.read(path, **settings)), allow_nan=False)
    except smadbench.InputError as error:
        hides_failure = isinstance(error.__cause__, MemoryError | Warning)
        if hides_failure or path.name not in str(error) or EXCEPTION_NAME.search(str(error)):
            return repr(error)
    except (Exception, ReadTimeout) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return f"{Path(frame.filename).name}:{frame.lineno}: {error!r}"
    finally:
        signal.alarm(0)
    return None


def raise_timeout(signal_number, frame):
    raise ReadTimeout


def main(mutation_count, *file_names):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    signal.signal(signal.SIGALRM, raise_timeout)
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as directory:
        for original_path in map(Path, file_names):
            content = original_path.read_bytes()
            mutated_path = Path(directory, original_path.name)
            for seed in range(int(mutation_count)):
                mutated_path.write_bytes(mutate_content(content, random.Random(seed)))
                failure = find_failure(mutated_path)
                if failure:
                    print(f"{original_path.name}, seed {seed}: {failure[:200]}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Many shards, many jobs and ten times the data.

Everything goes to zstd Parquet, with the default `--memory`.
"""

from suite import check, corpus, report
from suite.bench import MIB, Bench, Usage, typical
from suite.corpus import Corpus
from suite.product import WORKERS, Home, remove, ship_job

SHARDS = 256
JOBS = 100


def many_shards(bench: Bench, source: Corpus) -> dict[str, Usage]:
    home, bucket = Home(bench), bench.work / "bucket"
    keyed = (source.path, "--key-field", "request_id")
    steps = {
        f"{SHARDS} shards: `write` by key": lambda: home.fill(*keyed, shards=SHARDS),
        f"{SHARDS} shards: ship": lambda: home.ship(bucket, source.columns),
    }
    results = bench.in_turn(3, steps)
    check.files(bucket, source)
    return results


def many_jobs(bench: Bench) -> Usage:
    source, home, buckets = corpus.web(bench.records // JOBS), Home(bench), bench.work / "buckets"

    def ship() -> Usage:
        home.fill(source.path)
        return home.drain(*(ship_job(buckets / str(n), source.columns) for n in range(JOBS)))

    result = typical(bench.repeat(3, ship))
    check.files(buckets, source, copies=JOBS)
    return result


def history(bench: Bench, source: Corpus, copies: int, rounds: int) -> dict[str, Usage]:
    """Writes and ships the input `copies` times over, then times commands with little to do."""
    home, bucket = Home(bench), bench.work / "bucket"
    jobs = home.job_file(ship_job(bucket, source.columns))

    def drain() -> Usage:
        return home.run("run", *WORKERS, "--drain", jobs)

    def write() -> Usage:
        remove(bucket)
        return home.fill(*[source.path] * copies)

    results = bench.in_turn(rounds, {"`write`": write, "ship": drain})
    check.files(bucket, source, copies=copies)
    one_record = corpus.web(1).path
    results |= bench.in_turn(15, {"a drain with nothing to do": drain})
    return results | bench.in_turn(15, {"`write` of one record": lambda: home.write(one_record)})


def run(bench: Bench) -> None:
    source = corpus.web(bench.records)
    shards, jobs = many_shards(bench, source), many_jobs(bench)
    usual, tenfold = history(bench, source, 1, rounds=3), history(bench, source, 10, rounds=1)
    report.usages(
        "Run",
        shards
        | {f"{JOBS} jobs, each shipping a hundredth of the usual input": jobs}
        | {f"Usual input: {step}": usage for step, usage in usual.items()}
        | {f"Ten times: {step}": usage for step, usage in tenfold.items()},
    )
    targets = [
        report.within_memory(f"{SHARDS} shards: peak memory", shards.values()),
        report.within_memory(f"{JOBS} jobs: peak memory", [jobs]),
        report.within_memory("Ten times: peak memory", tenfold.values(), report.SHIP_MEMORY_MIB),
    ]
    for step, usage in tenfold.items():
        ratio = usage.seconds / usual[step].seconds
        is_start_up = step not in ("`write`", "ship")
        targets.append(
            report.at_most(f"Ten times / usual: {step}", ratio, 1.5 if is_start_up else 12)
        )
        if not is_start_up:
            growth = (usage.peak_bytes - usual[step].peak_bytes) / MIB
            targets.append(
                report.at_most(f"Ten times: growth in memory of {step}", growth, 32, " MiB")
            )
    report.targets(*targets)

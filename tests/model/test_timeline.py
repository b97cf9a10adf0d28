from memdig import Growth
from memdig._model.timeline import Sample, timeline_of


def sample(seconds, total, **grown):
    rows = tuple(Growth(path=path, delta_bytes=size) for path, size in grown.items())
    return Sample(seconds=seconds, rss_bytes=total, total_bytes=total, grown=rows)


def test_a_holder_is_one_line_however_finely_each_sample_names_it():
    timeline = timeline_of(
        [
            sample(1, 0),
            sample(2, 15, **{"m.log[0].data": 10, "m.cache": 4}),
            sample(3, 32, **{"m.log[*]": 30}),
        ]
    )
    assert timeline.holders == {"m.log[*]": (0, 10, 30), "m.cache": (0, 4, 0)}
    assert timeline.others == (0, 1, 2)


def test_holders_without_a_line_are_among_the_others():
    grown = {f"m.x{at}": 10 + at for at in range(10)}
    timeline = timeline_of([sample(1, 0), sample(2, sum(grown.values()), **grown)])
    assert list(timeline.holders) == [f"m.x{at}" for at in range(9, 3, -1)]
    assert timeline.others == (0, 10 + 11 + 12 + 13)

from concurrent.futures import ThreadPoolExecutor

from deltabox.errors import ConflictError


def test_eight_sessions_counting_to_ten_each_end_at_eighty(box, crew):
    def count(session):
        landed = 0
        while landed < 10:
            session.write({"count": str(int(session.read("count")) + 1)})
            try:
                # Two that both turn 4 into 5 agree, and then the second has committed nothing.
                landed += session.commit().committed
            except ConflictError:
                session.abort()
                session.sync()

    box.write({"count": "0"})
    sessions = crew.start(*(f"s{number}" for number in range(8)))
    with ThreadPoolExecutor(len(sessions)) as pool:
        list(pool.map(count, sessions))
    assert (box.read("count"), crew.log.head) == ("80", 80)

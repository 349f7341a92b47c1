"""Operations made of several others: the landing loop, gates and swarms."""

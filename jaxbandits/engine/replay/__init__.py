"""Playing one run of a result again, with every round kept."""

"""SQL for the tables of waiting work, whose rows are set aside when the work fails.

Such a row is tried again after a minute, and then after twice as long each time, up to a day.
"""

# A condition.
DUE = "(retry_at IS NULL OR retry_at <= now())"
# Two lists of assignments. In an update, Citus adds only to a time that has no zone.
FAILED = """failures = failures + 1,
    retry_at = timezone('UTC', timezone('UTC', now())
        + least(interval '1 minute' * 2 ^ least(failures, 11), interval '1 day'))"""
AFRESH = "failures = 0, retry_at = NULL"

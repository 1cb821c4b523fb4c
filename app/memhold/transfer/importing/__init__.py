"""Import as a job that survives being killed.

A source is read once, in one transaction, into a queue of records. Each later transaction stores a
batch of them and moves the job's counts and position with them. So any process can carry on, none
needs the source again, and no record is stored twice.
"""

"""What is made from notes: answers, summaries, annotations, facts and automatic links."""

"""What a long watch needs beside a tracker: a log that grows, a threshold, and what moved at an alarm."""

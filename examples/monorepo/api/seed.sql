INSERT INTO notes (body) VALUES ('This pull request has a database of its own.');

-- Makes a store of format 1 one of format 2, with a receipt and a tombstone that has secrets.
-- Every later bivy must open it: never edit this file.
CREATE INDEX by_end ON resources (ended) WHERE ended <> 0;
CREATE INDEX by_batch ON resources (requests ->> 'batch') WHERE ended = 0;
CREATE INDEX by_expiry ON resources (unixepoch(status ->> '$.terms.expires'))
  WHERE ended = 0 AND NOT status ->> '$.terms.hold' AND requests -> 'deletion' ISNULL;
CREATE TABLE owed (seq INTEGER PRIMARY KEY REFERENCES resources (seq) ON DELETE CASCADE);
CREATE TABLE receipts (
  uid TEXT NOT NULL REFERENCES resources (uid) ON DELETE CASCADE,
  namespace TEXT NOT NULL, request TEXT NOT NULL);
CREATE INDEX by_request ON receipts (namespace, request);
CREATE INDEX by_receiver ON receipts (uid);
CREATE TABLE horizon (seq INTEGER NOT NULL);
INSERT INTO horizon VALUES (0);
CREATE TRIGGER raise_horizon AFTER DELETE ON events BEGIN
  UPDATE horizon SET seq = old.seq WHERE seq < old.seq;
END;
PRAGMA user_version = 2;

INSERT INTO resources VALUES (2, 'released', 'default', 'old', 1767323045000, 1, 0, '{
  "document": {"metadata": {"name": "old", "namespace": "default"}, "spec": {"provider": "eks", "config": {"token": "secret-1", "size": 3}}},
  "vars": {"word": "secret-2"},
  "secretFields": ["spec.config.token"]}', '{"phase": "Released", "endedAt": "2026-01-02T03:04:05Z"}');
INSERT INTO parts VALUES ('released', 'vpc', '{
  "plan": {"key": "vpc", "kind": "vpc", "spec": {"token": "secret-1"}}, "state": "Ready", "id": "vpc-2"}');
INSERT INTO resources VALUES (3, 'endless', 'default', 'endless', 0, 1, 0, '{
  "document": {"metadata": {"name": "endless", "namespace": "default"}, "spec": {"provider": "eks"}}}', '{
  "phase": "Ready", "startedAt": "2026-01-02T03:04:05Z", "terms": {"hold": false}}');
INSERT INTO resources VALUES (4, 'expiring', 'default', 'expiring', 0, 1, 0, '{
  "document": {"metadata": {"name": "expiring", "namespace": "default"}, "spec": {"provider": "eks", "ttl": "4h"}}}', '{
  "phase": "Ready", "terms": {"expires": "2026-01-02T07:04:05Z", "hold": false}}');
INSERT INTO owed VALUES (3);
INSERT INTO receipts VALUES ('endless', 'default', 'job-17');

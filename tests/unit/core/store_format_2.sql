-- A store of format 2: a record with every member set, a receipt, and a tombstone that has secrets.
-- Every later bivy must open it: never edit this file.
PRAGMA application_id = 1651078777;
CREATE TABLE resources (
  seq INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, namespace TEXT NOT NULL, name TEXT NOT NULL,
  ended INTEGER NOT NULL DEFAULT 0, epoch INTEGER NOT NULL DEFAULT 0,
  holder INTEGER NOT NULL DEFAULT 0, requests TEXT NOT NULL, status TEXT NOT NULL);
CREATE INDEX by_name ON resources (namespace, name);
CREATE UNIQUE INDEX one_live ON resources (namespace, name) WHERE ended = 0;
CREATE TABLE mentions (
  uid TEXT NOT NULL REFERENCES resources (uid) ON DELETE CASCADE,
  namespace TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (uid, name));
CREATE INDEX by_mention ON mentions (namespace, name);
CREATE TABLE parts (
  uid TEXT NOT NULL REFERENCES resources (uid) ON DELETE CASCADE,
  key TEXT NOT NULL, part TEXT NOT NULL, PRIMARY KEY (uid, key));
CREATE TABLE events (
  seq INTEGER PRIMARY KEY, uid TEXT NOT NULL REFERENCES resources (uid) ON DELETE CASCADE,
  event TEXT NOT NULL);
CREATE INDEX by_resource ON events (uid);

INSERT INTO resources VALUES (1, '5f0c1d2e3a4b49c8a7b6c5d4e3f20110', 'default', 'cluster', 0, 3, 77, '{
  "document": {"apiVersion": "bivy.dev/v1alpha1", "kind": "Resource", "metadata": {"name": "cluster", "namespace": "default", "labels": {"job": "1"}, "annotations": {"a": "b"}, "finalizers": ["example.com/a"]}, "spec": {"provider": "eks", "dependsOn": ["net"], "conflictsWith": ["old"], "ttl": "4h", "timeout": "1h", "onFailure": "keep", "destructionPolicy": "onTestSuccess", "protected": true, "vars": {"size": 2}, "hooks": {"preDestroy": [{"name": "logs", "command": ["./logs"], "timeout": "1m", "onError": "block"}]}, "config": {"region": "us-west-2"}}},
  "vars": {"size": "3"},
  "flags": {"ttl": "4h", "labels": {"job": "1"}},
  "secretFields": ["spec.config.token"],
  "directory": "/srv/job",
  "batch": "9a8b7c6d5e4f3a2b",
  "rollsBack": true,
  "keepOnFailure": true,
  "replace": true,
  "run": 77,
  "heartbeat": "15m",
  "expires": "2026-01-02T07:04:05Z",
  "heartbeatExpires": "2026-01-02T07:04:05Z",
  "finalizers": ["example.com/a"],
  "protect": true,
  "release": true,
  "abandon": true,
  "deletion": {"cause": "Rollback", "time": "2026-01-02T03:04:05Z"}}', '{
  "phase": "Destroying",
  "startedAt": "2026-01-02T03:04:05Z",
  "wasReady": true,
  "scope": {"identity": {"account": "123456789012"}, "access": {"region": "us-west-2"}},
  "bootId": "boot-1",
  "revision": 2,
  "outputTemplate": {"vpcId": {"$part": "vpc", "$output": "id"}},
  "outputs": {"vpcId": "vpc-1"},
  "secretOutputs": ["key"],
  "terms": {"expires": "2026-01-02T07:04:05Z", "hold": true, "labels": {"job": "1"}},
  "failure": {"class": "InUse", "message": "busy", "refused": true, "code": "DependencyViolation", "requestId": "r-1", "field": "network", "retryAfter": "1s", "holders": [{"kind": "instance", "id": "i-1"}]},
  "blockers": [{"kind": "vpc", "id": "vpc-1", "reason": "busy", "advice": "wait"}],
  "hooksDone": ["logs"]}');
INSERT INTO mentions VALUES ('5f0c1d2e3a4b49c8a7b6c5d4e3f20110', 'default', 'net');
INSERT INTO parts VALUES ('5f0c1d2e3a4b49c8a7b6c5d4e3f20110', 'vpc', '{
  "plan": {"key": "vpc", "kind": "vpc", "spec": {"cidr": "10.0.0.0/16"}, "needs": ["a"], "goesWith": ["a"], "userNamed": true},
  "mark": {"uid": "5f0c1d2e3a4b49c8a7b6c5d4e3f20110", "name": "default/cluster", "provider": "eks", "part": "vpc", "attempt": 2, "terms": {"expires": "2026-01-02T07:04:05Z", "hold": true, "labels": {"job": "1"}}},
  "token": "t-1",
  "seed": "00ff",
  "state": "Ready",
  "id": "vpc-1",
  "outputs": {"arn": "arn"},
  "creates": {"inFlight": true, "lostAt": 1000},
  "answeredAt": 2000,
  "repeated": true,
  "retags": {"inFlight": true, "lostAt": 1000},
  "terms": {"expires": "2026-01-02T07:04:05Z", "hold": true, "labels": {"job": "1"}},
  "unconfirmedTerms": {"expires": "2026-01-02T07:04:05Z", "hold": true, "labels": {"job": "1"}},
  "removals": {"inFlight": true, "lostAt": 1000},
  "doomed": true,
  "removalAcknowledged": true,
  "discovered": true}');
INSERT INTO events VALUES (1, '5f0c1d2e3a4b49c8a7b6c5d4e3f20110', '{
  "time": "2026-01-02T03:04:05Z",
  "type": "Blocked",
  "resource": "cluster",
  "part": "vpc",
  "message": "busy"}');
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

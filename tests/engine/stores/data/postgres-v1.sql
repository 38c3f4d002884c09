-- The tables and rows that the release with journal format 1 left after four scripted runs.
CREATE TABLE IF NOT EXISTS toolstate_events (
    journal text, seq integer, record text NOT NULL, PRIMARY KEY (journal, seq)
);
CREATE TABLE IF NOT EXISTS toolstate_pending (
    journal text,
    call integer,
    seq integer NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (journal, call),
    FOREIGN KEY (journal, seq) REFERENCES toolstate_events ON DELETE CASCADE
);
INSERT INTO toolstate_events VALUES ('paused', 0, '{"format": "toolstate-journal", "version": 1, "run_id": "1239c6acf60a2a92a326707c", "seq": 0, "type": "started", "time": "2026-12-31T08:54:29.316054+00:00", "data": {"messages": [{"role": "user", "parts": [{"text": "Refund order A-7", "type": "text"}]}], "metadata": {"customer": "paused"}}}');
INSERT INTO toolstate_events VALUES ('paused', 1, '{"seq": 1, "type": "configured", "time": "2026-12-31T08:54:29.321583+00:00", "data": {"model": "scripted", "tools": [{"name": "refund", "description": "", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"], "additionalProperties": false}, "returns": {"type": "string"}}]}}');
INSERT INTO toolstate_events VALUES ('paused', 2, '{"seq": 2, "type": "replied", "time": "2026-12-31T08:54:29.325706+00:00", "data": {"reply": {"parts": [{"name": "refund", "type": "call", "arguments": {"order": "A-7"}, "id": "call00000"}], "stop_reason": "tool_use"}}}');
INSERT INTO toolstate_events VALUES ('paused', 3, '{"seq": 3, "type": "paused", "time": "2026-12-31T08:54:29.328672+00:00", "data": {"pending": {"id": "3a4a1d6385ab", "index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "reason": "approval"}}}');
INSERT INTO toolstate_events VALUES ('done', 0, '{"format": "toolstate-journal", "version": 1, "run_id": "9155673d4537e3b99ee1a586", "seq": 0, "type": "started", "time": "2026-12-31T08:54:29.351347+00:00", "data": {"messages": [{"role": "user", "parts": [{"text": "Refund order A-7", "type": "text"}]}], "metadata": {"customer": "done"}}}');
INSERT INTO toolstate_events VALUES ('done', 1, '{"seq": 1, "type": "configured", "time": "2026-12-31T08:54:29.353918+00:00", "data": {"model": "scripted", "tools": [{"name": "refund", "description": "", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"], "additionalProperties": false}, "returns": {"type": "string"}}]}}');
INSERT INTO toolstate_events VALUES ('done', 2, '{"seq": 2, "type": "replied", "time": "2026-12-31T08:54:29.356216+00:00", "data": {"reply": {"parts": [{"name": "refund", "type": "call", "arguments": {"order": "A-7"}, "id": "call00000"}], "stop_reason": "tool_use"}}}');
INSERT INTO toolstate_events VALUES ('done', 3, '{"seq": 3, "type": "paused", "time": "2026-12-31T08:54:29.361659+00:00", "data": {"pending": {"id": "11b0ac6aab0e", "index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "reason": "approval"}}}');
INSERT INTO toolstate_events VALUES ('done', 4, '{"seq": 4, "type": "resumed", "time": "2026-12-31T08:54:29.380879+00:00", "data": {}}');
INSERT INTO toolstate_events VALUES ('done', 5, '{"seq": 5, "type": "decided", "time": "2026-12-31T08:54:29.389594+00:00", "data": {"id": "11b0ac6aab0e", "index": 0, "decision": {"type": "approve"}}}');
INSERT INTO toolstate_events VALUES ('done', 6, '{"seq": 6, "type": "call_started", "time": "2026-12-31T08:54:29.393620+00:00", "data": {"index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "effect": "write"}}');
INSERT INTO toolstate_events VALUES ('done', 7, '{"seq": 7, "type": "call_ended", "time": "2026-12-31T08:54:29.396413+00:00", "data": {"index": 0, "tool": "refund", "outcome": {"result": "refunded"}}}');
INSERT INTO toolstate_events VALUES ('done', 8, '{"seq": 8, "type": "moved", "time": "2026-12-31T08:54:29.401608+00:00", "data": {"trigger": "tools_finished"}}');
INSERT INTO toolstate_events VALUES ('done', 9, '{"seq": 9, "type": "replied", "time": "2026-12-31T08:54:29.405750+00:00", "data": {"reply": {"parts": [{"text": "Refunded.", "type": "text"}]}}}');
INSERT INTO toolstate_events VALUES ('died', 0, '{"format": "toolstate-journal", "version": 1, "run_id": "95a06ea5f8e52b4078d0b61d", "seq": 0, "type": "started", "time": "2026-12-31T08:54:29.430642+00:00", "data": {"messages": [{"role": "user", "parts": [{"text": "Refund order A-7", "type": "text"}]}], "metadata": {"customer": "died"}}}');
INSERT INTO toolstate_events VALUES ('died', 1, '{"seq": 1, "type": "configured", "time": "2026-12-31T08:54:29.432798+00:00", "data": {"model": "scripted", "tools": [{"name": "refund", "description": "", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"], "additionalProperties": false}, "returns": {"type": "string"}}]}}');
INSERT INTO toolstate_events VALUES ('died', 2, '{"seq": 2, "type": "replied", "time": "2026-12-31T08:54:29.437808+00:00", "data": {"reply": {"parts": [{"name": "refund", "type": "call", "arguments": {"order": "A-7"}, "id": "call00000"}], "stop_reason": "tool_use"}}}');
INSERT INTO toolstate_events VALUES ('died', 3, '{"seq": 3, "type": "paused", "time": "2026-12-31T08:54:29.441914+00:00", "data": {"pending": {"id": "0bd397122fdb", "index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "reason": "approval"}}}');
INSERT INTO toolstate_events VALUES ('died', 4, '{"seq": 4, "type": "resumed", "time": "2026-12-31T08:54:29.456171+00:00", "data": {}}');
INSERT INTO toolstate_events VALUES ('died', 5, '{"seq": 5, "type": "decided", "time": "2026-12-31T08:54:29.459204+00:00", "data": {"id": "0bd397122fdb", "index": 0, "decision": {"type": "approve"}}}');
INSERT INTO toolstate_events VALUES ('died', 6, '{"seq": 6, "type": "call_started", "time": "2026-12-31T08:54:29.461649+00:00", "data": {"index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "effect": "write"}}');
INSERT INTO toolstate_events VALUES ('also paused', 0, '{"format": "toolstate-journal", "version": 1, "run_id": "a8de848425b70f3dd601109d", "seq": 0, "type": "started", "time": "2026-12-31T08:54:29.483589+00:00", "data": {"messages": [{"role": "user", "parts": [{"text": "Refund order A-7", "type": "text"}]}], "metadata": {"customer": "also paused"}}}');
INSERT INTO toolstate_events VALUES ('also paused', 1, '{"seq": 1, "type": "configured", "time": "2026-12-31T08:54:29.489597+00:00", "data": {"model": "scripted", "tools": [{"name": "refund", "description": "", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"], "additionalProperties": false}, "returns": {"type": "string"}}]}}');
INSERT INTO toolstate_events VALUES ('also paused', 2, '{"seq": 2, "type": "replied", "time": "2026-12-31T08:54:29.493714+00:00", "data": {"reply": {"parts": [{"name": "refund", "type": "call", "arguments": {"order": "A-7"}, "id": "call00000"}], "stop_reason": "tool_use"}}}');
INSERT INTO toolstate_events VALUES ('also paused', 3, '{"seq": 3, "type": "paused", "time": "2026-12-31T08:54:29.497750+00:00", "data": {"pending": {"id": "f4021960eef2", "index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "reason": "approval"}}}');
INSERT INTO toolstate_pending VALUES ('paused', 0, 3, '2026-12-31 08:54:29.329143+00:00');
INSERT INTO toolstate_pending VALUES ('also paused', 0, 3, '2026-12-31 08:54:29.497810+00:00');

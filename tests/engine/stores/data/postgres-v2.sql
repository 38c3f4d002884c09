-- The tables and rows that the release with journal format 2 left after four scripted runs.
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
INSERT INTO toolstate_events VALUES ('paused', 0, '{"format": "toolstate-journal", "version": 2, "run_id": "89b351345cb36b7abe439fef", "seq": 0, "type": "started", "time": "2026-12-31T08:54:30.025949+00:00", "data": {"messages": [{"role": "user", "parts": [{"text": "Refund order A-7", "type": "text"}]}], "metadata": {"customer": "paused"}}}');
INSERT INTO toolstate_events VALUES ('paused', 1, '{"seq": 1, "type": "configured", "time": "2026-12-31T08:54:30.039784+00:00", "data": {"model": "scripted", "tools": [{"name": "refund", "description": "", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"], "additionalProperties": false}, "returns": {"type": "string"}}]}}');
INSERT INTO toolstate_events VALUES ('paused', 2, '{"seq": 2, "type": "replied", "time": "2026-12-31T08:54:30.051888+00:00", "data": {"reply": {"parts": [{"name": "refund", "type": "call", "arguments": {"order": "A-7"}, "id": "call00000"}], "stop_reason": "tool_use"}}}');
INSERT INTO toolstate_events VALUES ('paused', 3, '{"seq": 3, "type": "paused", "time": "2026-12-31T08:54:30.065838+00:00", "data": {"pending": {"id": "ddd1546eaf17", "index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "reason": "approval"}}}');
INSERT INTO toolstate_events VALUES ('done', 0, '{"format": "toolstate-journal", "version": 2, "run_id": "51efed0049edaf412ccbb82f", "seq": 0, "type": "started", "time": "2026-12-31T08:54:30.089841+00:00", "data": {"messages": [{"role": "user", "parts": [{"text": "Refund order A-7", "type": "text"}]}], "metadata": {"customer": "done"}}}');
INSERT INTO toolstate_events VALUES ('done', 1, '{"seq": 1, "type": "configured", "time": "2026-12-31T08:54:30.097640+00:00", "data": {"model": "scripted", "tools": [{"name": "refund", "description": "", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"], "additionalProperties": false}, "returns": {"type": "string"}}]}}');
INSERT INTO toolstate_events VALUES ('done', 2, '{"seq": 2, "type": "replied", "time": "2026-12-31T08:54:30.105779+00:00", "data": {"reply": {"parts": [{"name": "refund", "type": "call", "arguments": {"order": "A-7"}, "id": "call00000"}], "stop_reason": "tool_use"}}}');
INSERT INTO toolstate_events VALUES ('done', 3, '{"seq": 3, "type": "paused", "time": "2026-12-31T08:54:30.113753+00:00", "data": {"pending": {"id": "f4eb4ae4591a", "index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "reason": "approval"}}}');
INSERT INTO toolstate_events VALUES ('done', 4, '{"seq": 4, "type": "resumed", "time": "2026-12-31T08:54:30.144788+00:00", "data": {}}');
INSERT INTO toolstate_events VALUES ('done', 5, '{"seq": 5, "type": "decided", "time": "2026-12-31T08:54:30.151908+00:00", "data": {"id": "f4eb4ae4591a", "index": 0, "decision": {"type": "approve"}}}');
INSERT INTO toolstate_events VALUES ('done', 6, '{"seq": 6, "type": "call_started", "time": "2026-12-31T08:54:30.157724+00:00", "data": {"index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "effect": "write"}}');
INSERT INTO toolstate_events VALUES ('done', 7, '{"seq": 7, "type": "call_ended", "time": "2026-12-31T08:54:30.161754+00:00", "data": {"index": 0, "tool": "refund", "outcome": {"result": "refunded"}}}');
INSERT INTO toolstate_events VALUES ('done', 8, '{"seq": 8, "type": "moved", "time": "2026-12-31T08:54:30.165648+00:00", "data": {"trigger": "tools_finished"}}');
INSERT INTO toolstate_events VALUES ('done', 9, '{"seq": 9, "type": "replied", "time": "2026-12-31T08:54:30.169812+00:00", "data": {"reply": {"parts": [{"text": "Refunded.", "type": "text"}]}}}');
INSERT INTO toolstate_events VALUES ('died', 0, '{"format": "toolstate-journal", "version": 2, "run_id": "37a260b300f851a3bc901033", "seq": 0, "type": "started", "time": "2026-12-31T08:54:30.197166+00:00", "data": {"messages": [{"role": "user", "parts": [{"text": "Refund order A-7", "type": "text"}]}], "metadata": {"customer": "died"}}}');
INSERT INTO toolstate_events VALUES ('died', 1, '{"seq": 1, "type": "configured", "time": "2026-12-31T08:54:30.201746+00:00", "data": {"model": "scripted", "tools": [{"name": "refund", "description": "", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"], "additionalProperties": false}, "returns": {"type": "string"}}]}}');
INSERT INTO toolstate_events VALUES ('died', 2, '{"seq": 2, "type": "replied", "time": "2026-12-31T08:54:30.206006+00:00", "data": {"reply": {"parts": [{"name": "refund", "type": "call", "arguments": {"order": "A-7"}, "id": "call00000"}], "stop_reason": "tool_use"}}}');
INSERT INTO toolstate_events VALUES ('died', 3, '{"seq": 3, "type": "paused", "time": "2026-12-31T08:54:30.214196+00:00", "data": {"pending": {"id": "039822a00342", "index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "reason": "approval"}}}');
INSERT INTO toolstate_events VALUES ('died', 4, '{"seq": 4, "type": "resumed", "time": "2026-12-31T08:54:30.246382+00:00", "data": {}}');
INSERT INTO toolstate_events VALUES ('died', 5, '{"seq": 5, "type": "decided", "time": "2026-12-31T08:54:30.252039+00:00", "data": {"id": "039822a00342", "index": 0, "decision": {"type": "approve"}}}');
INSERT INTO toolstate_events VALUES ('died', 6, '{"seq": 6, "type": "call_started", "time": "2026-12-31T08:54:30.257676+00:00", "data": {"index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "effect": "write"}}');
INSERT INTO toolstate_events VALUES ('also paused', 0, '{"format": "toolstate-journal", "version": 2, "run_id": "5fc647c908ad34b4ac37ed7a", "seq": 0, "type": "started", "time": "2026-12-31T08:54:30.285902+00:00", "data": {"messages": [{"role": "user", "parts": [{"text": "Refund order A-7", "type": "text"}]}], "metadata": {"customer": "also paused"}}}');
INSERT INTO toolstate_events VALUES ('also paused', 1, '{"seq": 1, "type": "configured", "time": "2026-12-31T08:54:30.293660+00:00", "data": {"model": "scripted", "tools": [{"name": "refund", "description": "", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"], "additionalProperties": false}, "returns": {"type": "string"}}]}}');
INSERT INTO toolstate_events VALUES ('also paused', 2, '{"seq": 2, "type": "replied", "time": "2026-12-31T08:54:30.301821+00:00", "data": {"reply": {"parts": [{"name": "refund", "type": "call", "arguments": {"order": "A-7"}, "id": "call00000"}], "stop_reason": "tool_use"}}}');
INSERT INTO toolstate_events VALUES ('also paused', 3, '{"seq": 3, "type": "paused", "time": "2026-12-31T08:54:30.309817+00:00", "data": {"pending": {"id": "bd2a03e71d9e", "index": 0, "tool": "refund", "arguments": {"order": "A-7"}, "reason": "approval"}}}');
INSERT INTO toolstate_pending VALUES ('paused', 0, 3, '2026-12-31 08:54:30.069610+00:00');
INSERT INTO toolstate_pending VALUES ('died', -6, 6, '2026-12-31 08:54:30.261607+00:00');
INSERT INTO toolstate_pending VALUES ('also paused', 0, 3, '2026-12-31 08:54:30.313601+00:00');

"""Turns stored messages into stored facts. `run.run_extraction` is the entry point.

| stage   | modules                           | result                                                        |
| ------- | --------------------------------- | ------------------------------------------------------------- |
| plan    | plan, speakers, preview           | Each speaker's unread messages, after exclusions.             |
| rank    | rank                              | A score for each message, and from it the order of the calls. |
| extract | batching, prompts, extract, store | The facts that the chat model finds, stored with the cursor.  |
| verify  | verify, verifiers                 | Each citation's verdict, and each fact's topic and keywords.  |
| compare | compare, relations                | Links between the facts that repeat or replace each other.    |

`rounds` alternates between the stages, so that finished facts appear from the start. Each finds its work in the
database, so a stopped run resumes. The stages share `context`, `guard` (exclusions during a run), `passages` (messages
with their context), and `questions` with their `examples`.
"""

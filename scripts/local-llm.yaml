# Limits that let SmolLM2-135M get through a run quickly on one core.
effort: quick
search: {rounds: 1, plans: 1, tries: 1}
llm: {prompt_tokens: 500, reply_tokens: 32, tool_steps: 1}

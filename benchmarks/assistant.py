"""Start `msgbrowse mcp` on a data directory, and print the time of one call of each tool."""

import asyncio
import sys
import time

from mcp import Client, StdioServerParameters

CALLS = {
    "find_people": {},
    "brief": {"person": 1},
    "list_facts": {"person": 1},
    "search_facts": {"query": "the"},
    "birthdays": {},
    "fact_source": {"fact_id": 1},
    "search_messages": {"query": "the"},
    "read_messages": {"message_id": 1},
}


async def main(data_dir):
    """Start the MCP server on `data_dir`, and print the time and result size of each call in CALLS."""
    arguments = ["-m", "msgbrowse", "--data-dir", data_dir, "mcp", "--messages"]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
        for tool, values in CALLS.items():
            started_at = time.perf_counter()
            result = await client.call_tool(tool, values)
            outcome = (
                result.content[0].text if result.is_error else f"{len(result.content[0].text):,} characters"
            )
            print(f"{tool}: {(time.perf_counter() - started_at) * 1000:.0f} ms, {outcome}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))

// A program for weir to launch: it prints, and answers chat.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";

createServer(async (request, response) => {
  const { message } = /** @type {{message: string}} */ (await json(request));
  console.log(`heard: ${message}`);
  response
    .writeHead(200, { "content-type": "application/json" })
    .end(JSON.stringify({ response: `You said: ${message}` }));
}).listen(Number(process.env.PORT), "127.0.0.1", () => console.log("\u001b[32mlistening\u001b[0m for chat ✓"));

import { cookies } from "next/headers";
import { chatHandler, connect, type RestageClient } from "restage/client";
import { assistant } from "../../../../pipeline";

// Anyone can be a visitor here. A real site looks up who is signed in.
async function authorize(_request: Request, chatId: string) {
  const visitor = (await cookies()).get("visitor");
  return visitor && { session: `${encodeURIComponent(visitor.value)}:${chatId}`, mayApprove: ["refund"] };
}

let client: RestageClient | undefined;

async function handle(request: Request): Promise<Response> {
  // `next build` imports this file, so the connection waits for a request.
  client ??= await connect();
  return chatHandler(client, assistant, { authorize })(request);
}

export { handle as GET, handle as POST };

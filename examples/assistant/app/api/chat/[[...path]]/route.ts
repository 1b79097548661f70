import { cookies } from "next/headers";
import { chatHandler, connect } from "restage/client";
import { assistant } from "../../../../pipeline";

const handle = chatHandler(connect, assistant, {
  // Anyone can be a visitor here. A real site looks up who is signed in.
  async authorize(_request, chatId) {
    const visitor = (await cookies()).get("visitor");
    return visitor && { session: `${encodeURIComponent(visitor.value)}:${chatId}`, mayApprove: ["refund"] };
  },
});

export { handle as GET, handle as POST };

// Restage needs no setting. These keep Next.js from writing an AGENTS.md, and from looking for upgrades.
export default { agentRules: false, experimental: { agentUpgrade: false } };

// The parts of OpenClaw's plugin SDK that ship without types.

declare module "openclaw/plugin-sdk/outbound-media" {
  export function loadOutboundMediaFromUrl(
    url: string,
    options: object,
  ): Promise<{ buffer: Buffer; contentType?: string; fileName?: string }>;
}

declare module "openclaw/plugin-sdk/session-transcript-runtime" {
  export function readSessionTranscriptEvents(scope: {
    agentId?: string;
    sessionKey: string;
    sessionId: string;
  }): Promise<{ type: string; message: any }[]>;
}

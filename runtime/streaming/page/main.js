// Starts the page. Each module hooks itself to the state and to its own elements.

import "./commands.js";
import "./gestures.js";
import "./measuring.js";
import "./stage.js";
import "./status.js";
import { followFrames } from "./frames.js";
import { followSettings } from "./settings.js";

followSettings();
followFrames();
